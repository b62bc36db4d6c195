<View>
  <Style>
    .candidates .lsf-choices { display: flex; flex-wrap: wrap; gap: 4px; align-items: flex-start }
    .candidates .lsf-choice { width: 172px; margin: 0; font-size: 12px; line-height: 1.3 }
    .candidates .picture { width: 130px; height: 110px; background: no-repeat left center / contain }
  </Style>
  <Text name="question" value="$question"/>
  <Image name="track" value="$track" maxWidth="600px" maxHeight="180px" zoom="false" zoomControl="false"/>
  <View className="candidates">
    <Choices name="match" toName="track" value="$candidates" choice="single" layout="inline"/>
  </View>
  <TextArea name="other" toName="track" rows="1" maxSubmissions="1" editable="true" placeholder="Someone else: type a bib or a name"/>
</View>
