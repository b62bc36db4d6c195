<View>
  <Text name="title" value="$title"/>
  <Image name="photos" value="$photos" maxWidth="320px" maxHeight="160px" zoom="false" zoomControl="false"/>
  <Image name="timeline" value="$timeline" maxWidth="900px" maxHeight="140px" zoom="false" zoomControl="false"/>
  <TextArea name="notes" toName="title" rows="1" editable="true" placeholder="Notes on this person"/>
</View>
