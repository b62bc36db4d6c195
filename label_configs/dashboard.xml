<View>
  <Text name="title" value="$title"/>
  <Image name="photos" value="$photos" maxWidth="360px" zoom="false" zoomControl="false"/>
  <Image name="timeline" value="$timeline" maxWidth="900px" zoom="false" zoomControl="false"/>
</View>
